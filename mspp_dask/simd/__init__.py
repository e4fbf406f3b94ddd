"""The building blocks of kernels: the JIT wrapper, and portable LLVM vector operations."""
