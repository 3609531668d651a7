# Coterie with Weaviate. docs/operating.md has the steps.
name: coterie

services:
  coterie:
    build:
      context: ..
      target: ${COTERIE_TARGET:-light}
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      WEAVIATE_KEY: ${WEAVIATE_KEY:?put a long random WEAVIATE_KEY in deploy/.env}
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:8741:8741"]
    volumes: ["data:/data"]
    depends_on: [weaviate]

  # It publishes no port, so only Coterie reaches it.
  weaviate:
    image: semitechnologies/weaviate:1.39.0
    restart: unless-stopped
    environment:
      AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: "false"
      AUTHENTICATION_APIKEY_ENABLED: "true"
      AUTHENTICATION_APIKEY_ALLOWED_KEYS: ${WEAVIATE_KEY}
      AUTHENTICATION_APIKEY_USERS: coterie
      AUTOSCHEMA_ENABLED: "false"
      CLUSTER_HOSTNAME: node1
      DISABLE_TELEMETRY: "true"
      GO_PROFILING_DISABLE: "true"
      PERSISTENCE_DATA_PATH: /var/lib/weaviate
    volumes: ["vectors:/var/lib/weaviate"]

volumes:
  data:
  vectors:
