"""Devices, number types, threads and kernels."""
