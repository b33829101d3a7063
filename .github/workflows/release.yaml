# Publishes the image, the chart and the wheel of a tag vVERSION. CONTRIBUTING.md lists the variables that it needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  image-and-chart:
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      packages: write
    env:
      REPOSITORY: ${{ vars.OCI_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0

      - name: Check the tag and the variables
        run: |
          : "${REPOSITORY:?set the repository variable OCI_REPOSITORY to HOST/PATH}"
          scripts/install dev
          version=$(.venv/bin/python -c 'import bayplan; print(bayplan.__version__)')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, and the package's version is $version" >&2
            exit 1
          fi
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
          printf '%s\n' "VERSION=$version" "IMAGE=$REPOSITORY/bayplan:$version" >>"$GITHUB_ENV"

      - name: Test
        run: |
          scripts/test --quick
          scripts/test tests/install/test_chart.py tests/install/test_chart_release.py

      # All three are built before any is published.
      - name: Build the image, and have it schedule a Job
        run: scripts/check-image --tag "$IMAGE"
      - name: Package the chart, with that image as its default
        run: |
          bayplan manifests --chart "$RUNNER_TEMP/chart" --image "$IMAGE"
          helm lint --strict "$RUNNER_TEMP/chart"
          helm package "$RUNNER_TEMP/chart" --destination "$RUNNER_TEMP"
      - name: Build the wheel and the source archive
        run: python -m hatchling build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

      - name: Publish the image and the chart
        env:
          LOGIN: ${{ vars.OCI_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.OCI_PASSWORD || github.token }}
        run: |
          buildah login --username "$LOGIN" --password-stdin "${REPOSITORY%%/*}" <<<"$PASSWORD"
          helm registry login --username "$LOGIN" --password-stdin "${REPOSITORY%%/*}" <<<"$PASSWORD"
          buildah push "$IMAGE"
          helm push "$RUNNER_TEMP/bayplan-$VERSION.tgz" "oci://$REPOSITORY/charts"

  # A job apart, so that the token for the package index is never beside the build.
  wheel:
    needs: image-and-chart
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
