# Save as .github/workflows/machines.yml, with the folder salt/ at the top of the repository.
name: machines

on:
  push:
  schedule:
    - cron: "17 * * * *"

permissions:
  contents: read

env:
  # saltern's git URL with a tag or commit, or the path of a tarball that `npm pack` made.
  SALTERN_SOURCE: ${{ vars.SALTERN_SOURCE }}
  npm_config_allow_git: all
  SALT_CONFIG_DIR: salt
  RUN_ID: ${{ github.run_id }}-${{ github.run_attempt }}
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
  SALT_API_PASSWORD: ${{ secrets.SALT_API_PASSWORD }}

jobs:
  test:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install saltern
        run: npm install -g "./$(npm pack --silent "$SALTERN_SOURCE" | tail -n 1)"
      - name: Create
        run: saltern -m salt/ci.map -Py --junit create.xml --events create.jsonl
      - name: Test
        run: saltern call "ci-$RUN_ID-*" state.apply smoke --junit test.xml
      - name: Destroy
        if: always()
        run: saltern -m salt/ci.map -dPy --junit destroy.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports-${{ github.run_attempt }}
          path: |
            *.xml
            *.jsonl

  # For the machines of a runner that died before it could destroy them.
  reap:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install saltern
        run: npm install -g "./$(npm pack --silent "$SALTERN_SOURCE" | tail -n 1)"
      - name: Reap
        run: saltern reap -Py
