"""`warp gradcheck`: hold the derivatives of sampling and pooling to what their own forward passes do.

run              choose what to check, and go through it
specimen         the real pixels, and the positions of a user's field
implementation   the code under test, and the types, layouts and backends that it runs in
probes, judge    where to sample, and what finite differences say there
sampling         derivatives in the positions, against the judge
identities       exact identity, the adjoint, and values that are not finite
windows, pooling the same for pooling: which pixels each window holds, and who gets its gradient
tally, report    comparing, and what was found; `text` and `plot` show it
"""
