# Save as .gitlab-ci.yml, with the folder salt/ at the top of the repository. Add an hourly pipeline schedule, and these
# CI/CD variables: SALTERN_SOURCE (saltern's git URL with a tag or commit, or the path of a tarball that `npm pack`
# made), AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and SALT_API_PASSWORD.
stages: [test, destroy]

variables:
  npm_config_allow_git: all
  SALT_CONFIG_DIR: salt
  RUN_ID: $CI_PIPELINE_ID

default:
  image: node:22
  before_script:
    - npm install -g "./$(npm pack --silent "$SALTERN_SOURCE" | tail -n 1)"

test:
  stage: test
  timeout: 1h
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule"
  script:
    - saltern -m salt/ci.map -Py --junit create.xml --events create.jsonl
    - saltern call "ci-$RUN_ID-*" state.apply smoke --junit test.xml
  artifacts:
    when: always
    paths: [create.jsonl]
    reports:
      junit: [create.xml, test.xml]

# A job of its own, since a failure in after_script would not fail the pipeline. It finds the machines by their tags.
destroy:
  stage: destroy
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule"
      when: always
  script:
    - saltern -m salt/ci.map -dPy --junit destroy.xml
  artifacts:
    when: always
    reports:
      junit: destroy.xml

# For the machines of a pipeline that was cancelled, or whose runner died.
reap:
  stage: destroy
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - saltern reap -Py
