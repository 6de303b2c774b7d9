#!/usr/bin/env bash
# What the reader of a page does besides typing its samples. samples.rs sources this, inside the page's namespaces.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "failed: $BASH_COMMAND" >&2; tail -n 20 ~/*.log >&2' ERR

mkdir ~/work ~/backups ~/temporary
cd ~/work
export TMPDIR=~/temporary HOOKLEDGER_DRAIN_DELAY=0s PGHOST=127.0.0.1 PGUSER=postgres

eventually() {
    local deadline=$((SECONDS + 90))
    until "$@"; do
        ((SECONDS < deadline))
        sleep 0.05
    done
}

# The commands that run until they are stopped get a terminal of their own, and the reader goes on once they are up.
hookledger() {
    # For `hookledger serve &`.
    wait
    case $1 in
        serve)
            stop_gateway
            in_a_terminal "$@"
            eventually curl --silent --fail --output /dev/null http://127.0.0.1:8081/readyz
            ;;
        listen) in_a_terminal "$@" && eventually grep --quiet "Listening to" ~/listen.log ;;
        tail) in_a_terminal "$@" && eventually grep --quiet "Following the log" ~/tail.log ;;
        demo) in_a_terminal "$@" && eventually grep --quiet /auth/setup ~/demo.log ;;
        *) "$BINARY" "$@" ;;
    esac
}

in_a_terminal() {
    rm --force ~/"$1.log"
    touch ~/"$1.log"
    ("$BINARY" "$@" >>~/"$1.log" 2>&1 & echo $! >~/"$1.pid")
}

createuser() {
    command createuser "$@" <<<$'PASSWORD\nPASSWORD'
}

stop_gateway() {
    [[ -e ~/serve.pid ]] || return 0
    kill "$(<~/serve.pid)"
    eventually test ! -e "/proc/$(<~/serve.pid)"
    rm ~/serve.pid
}

nothing_is_pending() {
    [[ $(api /v1/stats | jq .deliveries.pending) == 0 ]]
}

start_with_deliveries() {
    export GITHUB_WEBHOOK_SECRET=made-up-for-github CUSTOM_WEBHOOK_SECRET=made-up-for-custom
    cp "$STAGE/stage.toml" hookledger.toml
    hookledger serve
    hookledger send
    hookledger send billing --file - <<<'{"id":"evt_1","type":"invoice.paid","email":"ann@example.com"}'
    hookledger send billing --event invoice.paid
    eventually nothing_is_pending
}

back_up_and_lose_the_data() {
    hookledger backup ~/backups/monday
    hookledger send
    hookledger export --checkpoint events.checkpoint >events.jsonl
    stop_gateway
    rm --recursive hookledger-data
}

begin_again_embedded() {
    stop_gateway
    dropdb --force hookledger
    createdb --owner hookledger hookledger
    rm --recursive hookledger-data hookledger-keys
    start_with_deliveries
    stop_gateway
}

# nginx with the manual's sample. Its workers cannot reach their folder, so writing a body to disk fails the request.
start_proxy() {
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc)
    openssl req -x509 "${key[@]}" -subj /CN=authority -keyout ~/authority.key -out ~/authority.crt
    openssl req -x509 "${key[@]}" -subj /CN=proxy -keyout ~/hookledger.key -out ~/hookledger.crt \
        -CA ~/authority.crt -CAkey ~/authority.key -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=DNS:hooks.example.com,DNS:ledger.example.com
    export SSL_CERT_FILE=~/authority.crt CURL_CA_BUNDLE=~/authority.crt
    mkdir --mode 0700 ~/closed
    {
        echo "pid $HOME/nginx.pid; events {} http { access_log off;"
        printf "%s_temp_path $HOME/closed/spool;\n" client_body proxy fastcgi scgi uwsgi
        echo "include site.conf; }"
    } >~/nginx.conf
    nginx -c ~/nginx.conf >~/nginx.log 2>&1
}

start_behind_proxy() {
    export GITHUB_WEBHOOK_SECRET=made-up-for-github
    hookledger serve --ingress 127.0.0.1:8080
    start_proxy
}

# Each thing that the page says a proxy must do.
check_proxy() {
    local hooks=https://hooks.example.com/webhook id
    local -x HOOKLEDGER_URL=https://ledger.example.com
    api /v1/sources/nas -X PUT -d '{"provider":"token","secret":"made-up-token"}'
    api /v1/sources/calls -X PUT -d '{"provider":"twilio","secret":"made-up-for-twilio"}'
    hookledger tail --type DeliveryReceived --json

    hookledger send "$hooks/calls?line=a%20b" --provider twilio --secret made-up-for-twilio
    head --bytes 5M /dev/urandom >large
    id=$(curl --silent --fail --interface 127.0.0.2 "$hooks/nas?token=made-up-token" --data-binary @large \
        -H "X-Forwarded-For: 192.0.2.1" -H "X_Under: kept" -H "X-Long: $(printf %020000d 0)" | jq -r .id)
    api "/v1/deliveries/$id" | jq -e '.source_ip == "127.0.0.2" and .headers.x_under == "kept"'
    hookledger show "$id" --payload | cmp - large
    eventually grep --quiet "$id" ~/tail.log

    # The gateway's absence is what nginx would write about.
    stop_gateway
    [[ $(curl --silent --output /dev/null --write-out '%{http_code}' -d '' "$hooks/nas?token=made-up-token") == 502 ]]
    eventually grep --quiet "/webhook/nas 502" /var/log/nginx/hookledger.log
    [[ $(cat /var/log/nginx/* ~/nginx.log) != *made-up-token* ]]
    hookledger serve --ingress 127.0.0.1:8080
}
