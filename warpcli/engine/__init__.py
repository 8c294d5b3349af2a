"""The one engine, through which every warp of a file runs: alone or in a batch, in memory or not, here or on Dask.

request    the job, by the names of its files          warper      positions, then samples, for a box of the result
plan       what will be done, after every refusal      sinks       where boxes go, and how they become the output
budget     how memory is shared out                    executors   threads, or a cluster
reader     pixels, whole or by region                  run         the loop that joins them
"""
