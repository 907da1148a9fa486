services:
  cache:
    image: registry.example/library/redis:${REDIS_VERSION:-7.2}
