# Alerts for a hub, scraped as the job spokewire-hub, and for agents, scraped as spokewire-agent.
# A central Prometheus needs only the first group. The second is for one at the site.
groups:
- name: spokewire-hub
  rules:
  - alert: SpokewireHubDown
    expr: up{job="spokewire-hub"} == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The hub {{ $labels.instance }} does not answer.
      description: Read its log. Clusters keep what they have.
  - alert: SpokewireHubNoLeader
    expr: absent(spokewire_hub_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No hub leads, so nothing is delivered.
      description: Every replica is down, unscraped or cannot lead. Its /readyz and its log say why.
  - alert: SpokewireHubBrokerDisconnected
    expr: max by (job) (spokewire_hub_broker_connected) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The hub is not connected to its broker.
      description: No spec goes out and no status comes in. The leader's log has the cause.
  - alert: SpokewireHubDatabaseDisconnected
    expr: spokewire_hub_database_connected == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The replica {{ $labels.instance }} cannot reach PostgreSQL.
      description: Its API answers 503. Its log has the cause.
  - alert: SpokewireHubAPIErrors
    expr: |
      sum by (job) (rate(spokewire_hub_api_requests_total{code=~"5.."}[10m]))
        / sum by (job) (rate(spokewire_hub_api_requests_total[10m])) > 0.05
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: More than 5% of the hub's API requests fail.
      description: Look in its log for a full disk or a lost database.
  # Single sites come and go. Lower the share to 0 if yours should not.
  - alert: SpokewireClustersOffline
    expr: sum by (job) (spokewire_hub_clusters{link="offline"}) / sum by (job) (spokewire_hub_clusters) > 0.1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: More than a tenth of the clusters are offline.
      description: '"hub cluster list" names them.'
  # An offline cluster's bundles wait by design, and the metric does not tell them from the others.
  - alert: SpokewireDeliveryStuck
    expr: spokewire_hub_bundles_undelivered > 0 unless on (job, instance) spokewire_hub_clusters{link="offline"} > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Bundles have been undelivered for an hour, and no cluster is offline.
      description: '"hub explain" names them and the cause.'
  - alert: SpokewireHubRefusesEvents
    expr: sum by (job, reason) (increase(spokewire_hub_events_refused_total{reason!="rate"}[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: The hub refuses events ({{ $labels.reason }}).
      description: An agent has old or revoked credentials, or someone forges its events. Read the hub's log.
  - alert: SpokewireClusterOverRate
    expr: sum by (job) (rate(spokewire_hub_events_refused_total{reason="rate"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A cluster keeps sending more than the hub takes from one.
      description: Its statuses lag. Read the hub's log.
  - alert: SpokewireCertificatesExpiring
    expr: max by (job) (spokewire_hub_certificates_expiring) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Some clusters have not renewed their certificates.
      description: Less than a third of their life is left. Check that those agents run and reach the hub.

- name: spokewire-agent
  rules:
  - alert: SpokewireAgentDown
    expr: up{job="spokewire-agent"} == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The agent {{ $labels.instance }} does not answer.
      description: Nothing is applied or repaired on its cluster. Read its log.
  - alert: SpokewireAgentDisconnected
    expr: spokewire_agent_broker_connected == 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The agent {{ $labels.instance }} is not connected to its broker.
      description: It goes on repairing what it holds. Its /readyz and its log say why.
  - alert: SpokewireAgentPassesFailing
    expr: rate(spokewire_agent_passes_total{result="failed"}[15m]) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The agent {{ $labels.instance }} keeps failing to apply a bundle.
      description: '"hub explain" names the bundle and the cause.'
  - alert: SpokewireAgentRefusesEvents
    expr: increase(spokewire_agent_events_refused_total[15m]) > 0
    labels: {severity: warning}
    annotations:
      summary: The agent {{ $labels.instance }} refuses events ({{ $labels.reason }}).
      description: It lacks the hub's present key, or someone forges the hub's events. Read its log.
  # A certificate of a year is renewed with 243 days left. Lower this if yours are shorter. 0 means no certificate.
  - alert: SpokewireAgentCertificateExpiring
    expr: (spokewire_agent_certificate_expiry_timestamp_seconds > 0) - time() < 30 * 24 * 3600
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The certificate of the agent {{ $labels.instance }} has less than 30 days left.
      description: It has not been renewed. Check that the agent reaches the hub.
