# One image for every role, with or without a GPU: the wheels of PyTorch and FAISS bring CUDA.
FROM python:3.14.8-slim-trixie

# The running container cannot write bytecode, so it is compiled here.
ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN pip install --no-cache-dir uv==0.14.1

# The dependencies are gigabytes, so they have a layer that a change to the code leaves alone.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN uv pip install --requirements pyproject.toml --constraints constraints.txt
COPY infra/get_gensim.sh infra/
RUN apt-get update && apt-get install --yes --no-install-recommends g++ \
    && PIP_NO_CACHE_DIR=1 sh infra/get_gensim.sh python \
    && apt-get purge --yes --auto-remove g++ && rm -rf /var/lib/apt/lists/*
COPY . .
RUN uv pip install --no-deps .

RUN groupadd --gid 10001 agristream \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home agristream \
    && install -d -o 10001 -g 10001 /var/cache/encoders
USER 10001:10001
# Set by name, since `cli` runs as the caller, whom /etc/passwd does not know.
ENV HOME=/tmp USER=agristream PYTHONUNBUFFERED=1
WORKDIR /tmp
CMD ["agristream", "--help"]
