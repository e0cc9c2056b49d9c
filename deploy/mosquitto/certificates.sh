#!/bin/sh
# Makes a CA for one Mosquitto, and with it three folders in DIR:
#   broker    the server's certificate
#   hub       an mqtt.yaml and its credentials, for "hub serve --broker-config"
#   recorder  the same, read-only, for "hub record --broker-config"
# They last ten years, as the hub's CA does. The CA's key is not kept, so nothing else can be signed.
set -eu

usage() {
	echo "usage: $0 HOST:PORT DIR, where HOST is the name or IPv4 address that the hub and the agents dial" >&2
	exit 2
}

[ $# = 2 ] || usage
address=$1 dir=$2 host=${1%:*}
case ${address##*:} in "$address" | '' | *[!0-9]*) usage ;; esac
case $host in
'' | *[!A-Za-z0-9.-]*) usage ;;
*[!0-9.]*) name=DNS:$host ;;
*) name=IP:$host ;;
esac

umask 077
mkdir "$dir" # It fails rather than replace a CA that agents trust.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/config" <<END
[req]
distinguished_name = subject
[subject]
[ca]
basicConstraints = critical, CA:true, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
extendedKeyUsage = serverAuth
subjectAltName = $name
[client]
extendedKeyUsage = clientAuth
END

newkey() { openssl ecparam -name prime256v1 -genkey -noout -out "$1"; }

# issue FOLDER KIND COMMON_NAME
issue() {
	mkdir "$dir/$1"
	cp "$work/ca.crt" "$dir/$1"
	newkey "$dir/$1/$2.key"
	openssl req -new -config "$work/config" -key "$dir/$1/$2.key" -subj "/CN=$3" -out "$work/request"
	openssl x509 -req -sha256 -days 3650 -in "$work/request" -CA "$work/ca.crt" -CAkey "$work/ca.key" -CAcreateserial \
		-extfile "$work/config" -extensions "$2" -out "$dir/$1/$2.crt"
}

newkey "$work/ca.key"
openssl req -new -x509 -sha256 -days 3650 -config "$work/config" -extensions ca -key "$work/ca.key" \
	-subj '/CN=Spokewire broker CA' -out "$work/ca.crt"
issue broker server 'Spokewire broker'
for client in hub recorder; do
	issue $client client spokewire:$client
	cat >"$dir/$client/mqtt.yaml" <<END
brokerHost: $address
caFile: ca.crt
clientCertFile: client.crt
clientKeyFile: client.key
topics:
  sourceEvents: sources/hub/clusters/+/sourceevents
  agentEvents: sources/hub/clusters/+/agentevents
  sourceBroadcast: sources/hub/sourcebroadcast
  agentBroadcast: clusters/+/agentbroadcast
END
done
