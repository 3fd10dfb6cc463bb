# Publishes and judges whatever has arrived. It has its own clock, so it never waits for a runner.
name: morning

on:
  schedule:
    - cron: "17 6 * * *"
      timezone: TIMEZONE
  workflow_dispatch:

permissions: {}

concurrency:
  group: morning

jobs:
  site:
    name: site
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pages: read # to ask whether Pages is on
    outputs:
      has-pages: ${{ steps.pages.outputs.status == '200' }}
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      # A private repository has Pages only on a paid plan. Without Pages, the site is a file to download.
      - id: pages
        run: |
          status=$(curl --silent --retry 3 --max-time 60 --output /dev/null --write-out '%{http_code}' \
            --header "Authorization: Bearer $TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pages") || true
          echo "status=$status" >> "$GITHUB_OUTPUT"
          if [ "$status" != 200 ]; then
            echo "Pages is off or cannot be reached (status $status). Download the artifact 'site' and open index.html." |
              tee -a "$GITHUB_STEP_SUMMARY"
          fi
        env:
          TOKEN: ${{ github.token }}
      - run: |
          ci/opfarm publish --out site
          cat site/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: steps.pages.outputs.status != '200'
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: site
          path: site
          retention-days: 3 # a Free account has little room
      - if: steps.pages.outputs.status == '200'
        uses: actions/upload-pages-artifact@7b1f4a764d45c48632c6b24a0339c27f5614fb0b # v4.0.0
        with:
          path: site

  deploy:
    name: deploy
    needs: site
    if: needs.site.outputs.has-pages == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write # to replace the site
      id-token: write # Pages checks where a deployment comes from
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@d6db90164ac5ed86f2b6aed7e0febac5b3c0c03e # v4.0.5

  verdict:
    name: verdict
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - shell: bash # with pipefail
        run: ci/opfarm night verdict --markdown | tee -a "$GITHUB_STEP_SUMMARY"
