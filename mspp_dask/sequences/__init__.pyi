# The public names. `lazy.attach` reads this file too, so a new name needs only its line here.

from mspp_dask.sequences.index import Match as Match
from mspp_dask.sequences.index import SequenceIndex as SequenceIndex
from mspp_dask.sequences.readers import read_sequences as read_sequences
from mspp_dask.sequences.scores import Span as Span
from mspp_dask.sequences.scores import matched_spans as matched_spans
from mspp_dask.sequences.scores import similarity as similarity
