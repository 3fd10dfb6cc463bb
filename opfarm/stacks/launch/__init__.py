"""Reaching a stack through a launcher, such as `docker exec -i NAME`, `ssh HOST` or `srun`."""
