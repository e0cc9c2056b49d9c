# For "make alerts". Each case lists every alert that fires.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: a healthy fleet, with a follower, one site offline, a short burst and an agent without a certificate
  interval: 1m
  input_series:
  - {series: 'up{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'up{job="spokewire-agent", instance="e"}', values: 1+0x90}
  - {series: 'spokewire_hub_leader{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_hub_leader{job="spokewire-hub", instance="b"}', values: 0+0x90}
  - {series: 'spokewire_hub_broker_connected{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_hub_database_connected{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_hub_api_requests_total{job="spokewire-hub", instance="a", code="200"}', values: 0+100x90}
  - {series: 'spokewire_hub_api_requests_total{job="spokewire-hub", instance="a", code="500"}', values: 0+1x90}
  - {series: 'spokewire_hub_clusters{job="spokewire-hub", instance="a", link="online"}', values: 19+0x90}
  - {series: 'spokewire_hub_clusters{job="spokewire-hub", instance="a", link="offline"}', values: 1+0x90}
  - {series: 'spokewire_hub_bundles_undelivered{job="spokewire-hub", instance="a"}', values: 3+0x90}
  - {series: 'spokewire_hub_events_refused_total{job="spokewire-hub", instance="a", reason="signature"}', values: 7+0x90}
  - {series: 'spokewire_hub_events_refused_total{job="spokewire-hub", instance="a", reason="rate"}', values: 0+0x85 50+0x4}
  - {series: 'spokewire_hub_certificates_expiring{job="spokewire-hub", instance="a"}', values: 0+0x90}
  - {series: 'spokewire_agent_broker_connected{job="spokewire-agent", instance="e"}', values: 1+0x90}
  - {series: 'spokewire_agent_passes_total{job="spokewire-agent", instance="e", result="ok"}', values: 0+1x90}
  - {series: 'spokewire_agent_passes_total{job="spokewire-agent", instance="e", result="failed"}', values: 0+0x80 1+0x9}
  - {series: 'spokewire_agent_events_refused_total{job="spokewire-agent", instance="e", reason="unsigned"}', values: 0+0x90}
  - {series: 'spokewire_agent_certificate_expiry_timestamp_seconds{job="spokewire-agent", instance="e"}', values: 21000000+0x90}
  - {series: 'spokewire_agent_certificate_expiry_timestamp_seconds{job="spokewire-agent", instance="f"}', values: 0+0x90}
  promql_expr_test:
  - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 90m
    exp_samples: []

- name: nothing answers
  interval: 1m
  input_series:
  - {series: 'up{job="spokewire-hub", instance="a"}', values: 0+0x15}
  - {series: 'up{job="spokewire-agent", instance="e"}', values: 0+0x15}
  promql_expr_test:
  - {expr: *firing, eval_time: 4m, exp_samples: []}
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SpokewireHubDown"}', value: 1}
    - {labels: '{alertname="SpokewireHubNoLeader"}', value: 1}
    - {labels: '{alertname="SpokewireAgentDown"}', value: 1}

- name: the database is away
  interval: 1m
  input_series:
  - {series: 'spokewire_hub_leader{job="spokewire-hub", instance="a"}', values: 0+0x30}
  - {series: 'spokewire_hub_broker_connected{job="spokewire-hub", instance="a"}', values: 0+0x30}
  - {series: 'spokewire_hub_database_connected{job="spokewire-hub", instance="a"}', values: 0+0x30}
  - {series: 'spokewire_hub_api_requests_total{job="spokewire-hub", instance="a", code="503"}', values: 0+5x30}
  promql_expr_test:
  - expr: *firing
    eval_time: 30m
    exp_samples:
    - {labels: '{alertname="SpokewireHubNoLeader"}', value: 1}
    - {labels: '{alertname="SpokewireHubBrokerDisconnected"}', value: 1}
    - {labels: '{alertname="SpokewireHubDatabaseDisconnected"}', value: 1}
    - {labels: '{alertname="SpokewireHubAPIErrors"}', value: 1}

- name: many sites have been away for long
  interval: 1m
  input_series:
  - {series: 'spokewire_hub_leader{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_hub_clusters{job="spokewire-hub", instance="a", link="online"}', values: 17+0x90}
  - {series: 'spokewire_hub_clusters{job="spokewire-hub", instance="a", link="offline"}', values: 3+0x90}
  - {series: 'spokewire_hub_certificates_expiring{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_agent_broker_connected{job="spokewire-agent", instance="e"}', values: 0+0x90}
  - {series: 'spokewire_agent_certificate_expiry_timestamp_seconds{job="spokewire-agent", instance="e"}', values: 2000000+0x90}
  promql_expr_test:
  - expr: *firing
    eval_time: 90m
    exp_samples:
    - {labels: '{alertname="SpokewireClustersOffline"}', value: 1}
    - {labels: '{alertname="SpokewireCertificatesExpiring"}', value: 1}
    - {labels: '{alertname="SpokewireAgentDisconnected"}', value: 1}
    - {labels: '{alertname="SpokewireAgentCertificateExpiring"}', value: 1}

- name: every site is connected, and events are refused or fail
  interval: 1m
  input_series:
  - {series: 'spokewire_hub_leader{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_hub_clusters{job="spokewire-hub", instance="a", link="offline"}', values: 0+0x90}
  - {series: 'spokewire_hub_bundles_undelivered{job="spokewire-hub", instance="a"}', values: 1+0x90}
  - {series: 'spokewire_hub_events_refused_total{job="spokewire-hub", instance="a", reason="signature"}', values: 0+0x85 1+0x4}
  - {series: 'spokewire_hub_events_refused_total{job="spokewire-hub", instance="a", reason="rate"}', values: 0+9x90}
  - {series: 'spokewire_agent_passes_total{job="spokewire-agent", instance="e", result="failed"}', values: 0+1x90}
  - {series: 'spokewire_agent_events_refused_total{job="spokewire-agent", instance="e", reason="unsigned"}', values: 0+0x85 1+0x4}
  promql_expr_test:
  - expr: *firing
    eval_time: 90m
    exp_samples:
    - {labels: '{alertname="SpokewireDeliveryStuck"}', value: 1}
    - {labels: '{alertname="SpokewireHubRefusesEvents"}', value: 1}
    - {labels: '{alertname="SpokewireClusterOverRate"}', value: 1}
    - {labels: '{alertname="SpokewireAgentPassesFailing"}', value: 1}
    - {labels: '{alertname="SpokewireAgentRefusesEvents"}', value: 1}
