"""The routes under /v1. Ids travel in the query, where no client or proxy rewrites them."""
