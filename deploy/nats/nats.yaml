# The hub's side of a NATS server: hub serve --broker-driver nats --broker-config nats.yaml
# "hub cluster add NAME --out DIR" derives each agent's file from this one.
brokerHost: 127.0.0.1:4222

# One of a user, a token and a credentials file. Paths are relative to this file.
# username: hub
# password: change-me
# token: change-me
# credentialsFile: hub.creds

# Any of these turns TLS on.
# useTLS: true
# caFile: ca.crt
# clientCertFile: hub.crt
# clientKeyFile: hub.key

# "hub" is the source ID, and + stands for the cluster. In subjects, / becomes a dot and + a star.
topics:
  sourceEvents: sources/hub/clusters/+/sourceevents
  agentEvents: sources/hub/clusters/+/agentevents
  sourceBroadcast: sources/hub/sourcebroadcast
  agentBroadcast: clusters/+/agentbroadcast
