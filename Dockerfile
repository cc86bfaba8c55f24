# Wherry for hosts that are not Linux: docs/install.md says how to use it. `make test-bare-root`
# runs these same lines in roots that debootstrap makes, so keep to FROM, RUN, COPY, WORKDIR and ENV.
FROM debian:12 AS source
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /wherry
WORKDIR /wherry

# docker build --target test .
FROM source AS test
RUN make demo
RUN make test

FROM source AS wheel
RUN make wheel

# No LLVM, and no compiler of any kind.
FROM debian:12 AS wherry
RUN apt-get update && apt-get install -y --no-install-recommends \
    adb openssh-client python3-venv qemu-system-arm qemu-system-misc qemu-user
COPY --from=wheel /wherry/dist /dist
RUN python3 -m venv --clear /opt/wherry && /opt/wherry/bin/pip install /dist/*.whl
ENV PATH=/opt/wherry/bin:$PATH
COPY examples/digits /digits
RUN ! ls /usr/lib/*/libLLVM* /usr/lib/llvm* 2>/dev/null | grep . && \
    wherry check /digits/digits.onnx -i /digits/seven.png && \
    wherry check /digits/digits.onnx -t riscv64-linux-rvv --on qemu && \
    wherry check /digits/digits.onnx -t cortex-m4 --on qemu && \
    python -c "import wherry; print(wherry.compile('/digits/digits.onnx').run([[[[0] * 8] * 8]]))"
WORKDIR /work
