# Gives the roles an NVIDIA GPU. To use it, add this line to .env:
# COMPOSE_FILE=docker-compose.yml:docker-compose.gpu.yml
x-gpu: &gpu
  environment:
    AGRISTREAM_DEVICE: cuda  # a role that sees no GPU then stops and says so
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, device_ids: ["${GPU:-0}"], capabilities: [gpu]}]

services:
  worker: *gpu
  api: *gpu
  scheduler: *gpu
  cli: *gpu
