name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  advisories:
    uses: ./.github/workflows/advisories.yaml

  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and take the programs from it
        run: |
          docker build --tag "penstock:$ARCH" .
          test "$(docker run --rm "penstock:$ARCH" --version)" = "penstock ${GITHUB_REF_NAME#v}"
          docker cp "$(docker create "penstock:$ARCH"):/bin" programs
          cp LICENSE-* programs
          tar -czf "penstock-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" -C programs .
          docker save --output "image-$ARCH.tar" "penstock:$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: "*.tar*"

  publish:
    needs: [advisories, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      # A repository variable, such as REGISTRY/OWNER/penstock.
      IMAGE: ${{ vars.IMAGE }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push the image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          tag=${IMAGE:?set the repository variable IMAGE}:${GITHUB_REF_NAME#v}
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker tag "penstock:$arch" "$tag-$arch"
            docker push "$tag-$arch"
          done
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
      - name: Publish the programs and the chart
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' charts/penstock/values.yaml
          helm package charts/penstock --version "${GITHUB_REF_NAME#v}" --app-version "${GITHUB_REF_NAME#v}"
          sha256sum penstock-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes penstock-* SHA256SUMS
