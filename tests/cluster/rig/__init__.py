"""A fleet on one machine: a real control plane, the real chart, and real nodes and gateways.

Only the kubelet, the scheduler and the controllers are played, by pods.py.
"""
