"""The algorithm of Saha, Soliman and Rajasekaran, "MSPP: Mining Similar Pairs of Points".

The values of each attribute are clustered, and a point's code has one bit for each cluster. A fixed
number of hashing rounds then fill one queue, which is reranked once.

Bound: there is none, since these bits follow no known law. The report says so.
"""
