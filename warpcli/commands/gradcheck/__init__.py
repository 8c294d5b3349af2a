"""`warp gradcheck`: hold the derivatives of sampling and pooling to what their own forward passes do.

run              choose what to check, and go through it
inputs           the real pixels, and the positions of a user's field
implementation   the code under test, and the types, layouts and backends that it runs in
sampling/
  check          every check of a `function`, under every setting
  probes, judge  where to sample, and what finite differences say there; a `case` holds both
  slopes         derivatives in the positions, against the judge
  adjoint        derivatives in the image
  exactness      the identity, and values that are not finite
pooling/         which pixels each window holds, and who gets its gradient
derived/         affine_sample and splat, against finite differences and their definitions
comparison       comparing, and keeping the worst in a `report`, which `text` and `plot` show
"""
