# The hub's side of an external broker: hub serve --broker-config mqtt.yaml
# "hub cluster add NAME --out DIR" derives each agent's file from this one.
brokerHost: 127.0.0.1:1883

# username: hub
# password: change-me

# Any of these turns TLS on. Paths are relative to this file.
# caFile: ca.crt
# clientCertFile: hub.crt
# clientKeyFile: hub.key

# "hub" is the source ID, and + stands for the cluster.
topics:
  sourceEvents: sources/hub/clusters/+/sourceevents
  agentEvents: sources/hub/clusters/+/agentevents
  sourceBroadcast: sources/hub/sourcebroadcast
  agentBroadcast: clusters/+/agentbroadcast
