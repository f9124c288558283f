#!/bin/bash
# Usage: train.sh STOCKADE [REQUESTS]
# Gives a binary the work that a profile-guided build learns from. It needs no other program, and stays on loopback.
set -euo pipefail
stockade=$(readlink -f "$1")
requests=${2:-20000}
servers=()
scratch=$(mktemp -d)
trap '((${#servers[@]} == 0)) || kill "${servers[@]}" || true; wait; rm -r "$scratch"' EXIT
cd "$scratch"

# serve NAME, with the configuration on standard input.
serve() {
  { printf '[%s]\nlisten = "127.0.0.1:0"\n' gateway sqs admin && cat; } >"$1.toml"
  touch "$1.log"
  AWS_ACCESS_KEY_ID=training AWS_SECRET_ACCESS_KEY=training AWS_EC2_METADATA_DISABLED=true \
    "$stockade" serve --config "$1.toml" 2>"$1.log" &
  servers+=($!)
  until grep --quiet ' ready$' "$1.log"; do
    kill -0 $! || { cat "$1.log" >&2 && exit 1; }
    sleep 0.05
  done
}

# url_of NAME LISTENER
url_of() { sed -n "s/.* $2 listening on //p" "$1.log"; }

# ask STATUS COUNT URL [OPTION...], which fails unless STATUS was among the answers.
ask() {
  local summary
  summary=$("$stockade" storm --json --clients 32 --requests "${@:2}")
  [[ $summary == *"\"$1\":"* ]] || { echo "$3 never answered $1: $summary" >&2 && exit 1; }
}

touch shop.db
serve origin <<'END'
[store]
url = "sqlite:origin.db"

[queues.orders]

[backends.shop]
url = "sqlite:shop.db"

[[routes]]
method = "POST"
path = "/schema"
backend = "shop"
sql = "create table orders (id integer, note text)"

[[routes]]
path = "/{shelf}/{id}"
backend = "shop"
sql = "select $1 id, 'Product ' || $1 name, 12.5 price, hex(zeroblob(300)) description"
params = ["id"]
returns = "one"

[[routes]]
path = "/orders"
backend = "shop"
sql = "select count(*) total from orders having count(*) >= cast($1 as integer)"
params = ["least"]
returns = "one"
END
origin=$(url_of origin gateway)
queue=$(url_of origin sqs)/000000000000/orders
ask 204 1 "$origin/schema" --method POST

serve front <<END
[backends.origin]
url = "$origin"
max_concurrency = 64

[backends.shop]
url = "sqlite:shop.db"

[[routes]]
path = "/cached/*"
backend = "origin"
ttl = "1m"

[[routes]]
path = "/limited/*"
backend = "origin"
ttl = "1m"
admission = { rate = "1/s", burst = 1 }

[[routes]]
method = "POST"
path = "/orders"
queue = "orders"

[[routes]]
path = "/*"
backend = "origin"

[[drains]]
queue = "orders"
backend = "shop"
table = "orders"

[[drains]]
name = "remote"
queue = "$queue"
backend = "shop"
table = "orders"
END
front=$(url_of front gateway)

browser=(--header 'User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0'
  --header 'Accept: text/html,*/*;q=0.8' --header 'Accept-Language: en-US,en;q=0.5'
  --header 'Accept-Encoding: gzip, br' --header 'Connection: keep-alive' --header 'Sec-Fetch-Site: none')
ask 200 "$requests" "$front/cached/{key}" --keys $((requests / 10)) "${browser[@]}"
ask 200 "$requests" "$front/private/{key}" --keys $((requests / 10)) "${browser[@]}"
ask 200 "$requests" "$front/private/1"
ask 429 "$requests" "$front/limited/1"

note=$(printf 'Leave it by the door. %.0s' {1..10})
ask 202 "$requests" "$front/orders" --body "{\"id\":{key},\"note\":\"$note\"}"
entries=$(printf '{"Id":"%s","MessageBody":"{\\"id\\":{key},\\"note\\":\\"'"$note"'\\"}"},' {1..10})
ask 200 $((requests / 5)) "$queue" --header 'X-Amz-Target: AmazonSQS.SendMessageBatch' \
  --body "{\"QueueUrl\":\"$queue\",\"Entries\":[${entries%,}]}"

drained() { ask 200 1 "$origin/orders?least=$((requests * 3))"; }
for _ in {1..600}; do
  (drained 2>/dev/null) && break
  sleep 0.1
done
drained

# Only a server that ends well writes its counts.
while ((${#servers[@]} > 0)); do
  last=${servers[-1]}
  unset 'servers[-1]'
  kill "$last"
  wait "$last"
done
