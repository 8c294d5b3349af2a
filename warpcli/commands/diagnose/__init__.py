"""`warp diagnose`: find how to read transform files so that they bring an image onto its target.

`readings` says what can be changed, `judge` samples the images under a reading, `measure` scores the samples,
`search` finds the promising readings, `contest` scores those with care, and `verdict` chooses among them.
"""

from warpcli.commands.diagnose.verdict import Candidate, Diagnosis, diagnose

__all__ = ["Candidate", "Diagnosis", "diagnose"]
