services:
  hookledger:
    build: .
    restart: unless-stopped
    stop_grace_period: 40s
    environment:
      GITHUB_WEBHOOK_SECRET: ${GITHUB_WEBHOOK_SECRET:?set it to the secret of the webhook}
    ports:
      - "8080:8080"
      - "127.0.0.1:8081:8081"
    volumes:
      - data:/data
      - keys:/keys

volumes:
  data:
  keys:
