"""The training data, split into shards. Solvers access it through sums over the shards (map-reduce).

`LocalData` computes the sums on threads, `ClusterData` on Dask workers, and `DeviceData` on the array's device.
"""
