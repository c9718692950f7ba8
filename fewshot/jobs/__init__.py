"""Training runs as processes of their own, which outlive whoever started them.

A job is a folder and a supervisor. The supervisor holds the folder's lock for as long as it lives, waits for
its devices, runs the trainer and records how that ended. No process id is ever stored: a job is alive while
its lock is held, and it is stopped by a file that it looks for.
"""
