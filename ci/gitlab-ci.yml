# Needs two pipeline schedules on the default branch, with the cron time zone TIMEZONE:
#   17 18 * * *   with OPFARM_PHASE=night
#   17 6 * * *    with OPFARM_PHASE=morning
# Add no rule that a merge request can meet: the night runs on your machines.

default:
  image: python:3.12

.trusted:
  rules:
    - &only-trusted
      if: $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH || ($CI_PIPELINE_SOURCE != "schedule" && $CI_PIPELINE_SOURCE != "web")
      when: never

.night:
  rules:
    - *only-trusted
    - if: $OPFARM_PHASE == "night"

# It has its own clock, so it never waits for a runner.
.morning:
  rules:
    - *only-trusted
    - if: $OPFARM_PHASE == "morning"

plan:
  extends: .night
  script:
    - ci/opfarm night plan --ci gitlab > jobs.yml
  artifacts:
    paths: [jobs.yml]

run:
  extends: .night
  needs: [plan]
  trigger:
    include:
      - artifact: jobs.yml
        job: plan

pages:
  extends: .morning
  script:
    - ci/opfarm publish --out public
  artifacts:
    paths: [public]

# After the site, which a red night must not hold back.
verdict:
  extends: .morning
  stage: .post
  script:
    - ci/opfarm night verdict
