# What runs, capture and buckets need, to build and to be tested.

BUILD_PACKAGES += libnghttp2-dev libsimdjson-dev

.PHONY: minio test-sdk test-sdk-nsys

test: minio

test-sdk: install minio
	$(BIN)/pytest -q tests/test_sdk*.py tests/test_runs.py tests/test_buckets.py tests/test_remote_capture.py

# The S3 server of the bucket tests, which are skipped without it.
minio:
	@if [ -x build/minio/bin/minio ]; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(CURDIR)/build/minio --channel conda-forge minio-server; \
	else echo "micromamba is absent, so MinIO is not installed and the S3 tests are skipped."; fi

test-sdk-nsys: install build/nsys
	PATH="$$(echo $(CURDIR)/build/nsys/nsight-compute-*/host/target-linux-x64):$$PATH" \
		$(BIN)/pytest -q tests/test_sdk_nsys.py
