# The nightly. opfarm's docs/operating.md explains each key.
name: NAME
branch: BRANCH
timezone: TIMEZONE
tier: large
hours: 8
disk_gib: 50
