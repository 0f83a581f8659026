# The image for kuberay_job.yaml. Build it from the repository's root.
# The full Python image has the C compiler that --kernel needs, and the wget of KubeRay's health probes.
FROM python:3.11
WORKDIR /opt/tegva
# Only what the install needs: the clone may also hold keys, builds and the kernel.
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY tegva tegva
COPY kernel_bindings kernel_bindings
COPY pipelines/recipes pipelines/recipes
RUN pip install --no-cache-dir --constraint constraints.txt ".[ray]"
