# Sends each signed-in user the messages of the rooms that they are a member of.
# A Pipeline with `changelog: {table: changes}` writes the database, whose URL is in the Secret chat-feed.
# See docs/guides/feed.md.
apiVersion: penstock.dev/v1alpha1
kind: Feed
metadata:
  name: chat
spec:
  database:
    urlSecretRef: {name: chat-feed, key: database}
  log: changes
  auth:
    jwksUrl: https://id.example.com/keys
    issuer: https://id.example.com
    audience: chat
  allowedOrigins: ["https://chat.example.com"]
  replicas: 2
  shapes:
    - name: messages
      table: messages
      columns: [id, body, likes]
      parameters: [room_id]
      requires:
        table: members
        parameters: {room_id: room_id}
        claims: {user_id: sub}
