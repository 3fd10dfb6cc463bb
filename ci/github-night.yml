# Sends each runner its stacks. Add no trigger that a pull request can cause: this runs on your machines.
name: night

on:
  schedule:
    - cron: "17 18 * * *"
      timezone: TIMEZONE
  workflow_dispatch:

permissions: {}

jobs:
  plan:
    name: plan
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - id: plan
        run: |
          jobs=$(ci/opfarm night plan --ci github)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  run:
    name: ${{ matrix.runner }}
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: [self-hosted, "${{ matrix.label }}"]
    timeout-minutes: ${{ matrix.minutes }}
    permissions:
      contents: write # to push the runs
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - run: exec ci/opfarm night run
        env:
          OPFARM_RUNNER: ${{ matrix.runner }}
      # A step of its own, so that the token is in no stack's environment.
      - if: always()
        run: ci/opfarm night send
        env:
          OPFARM_GIT_TOKEN: ${{ github.token }}
