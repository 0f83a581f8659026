# The image for kuberay_job.yaml. Build it from the repository's root.
# The full Python image has the C compiler that --kernel needs, and the wget of KubeRay's health probes.
FROM python:3.11
COPY . /opt/tegva
RUN pip install --no-cache-dir --constraint /opt/tegva/constraints.txt /opt/tegva "ray[default]"
