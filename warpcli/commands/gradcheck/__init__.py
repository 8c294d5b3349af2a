"""`warp gradcheck`: hold the derivatives of sampling and pooling to what their own forward passes do.

run              choose what to check, and go through it
specimen         the real pixels, and the positions of a user's field
implementation   the code under test, and the types, layouts and backends that it runs in
probes, judge    where to sample, and what finite differences say there; a `case` holds both
sampling         every check of a `sampler`, under every setting:
  slopes         derivatives in the positions, against the judge
  adjoint        derivatives in the image
  exactness      the identity, and values that are not finite
windows, pooling which pixels each window holds, and who gets its gradient
tally, report    comparing, and what was found; `text` and `plot` show it
"""
