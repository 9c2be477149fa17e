#!/usr/bin/env bash
# Starts a private daemon and shows two processes sharing one model. Needs `./run build`.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(mktemp -d)
export NNMUX_ADDRESS=$folder/nnmux.sock
model=examples/shapes/shapes.onnx

stop() {
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
  rm -rf "$folder"
}
trap stop EXIT

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

printf '\n$ build/bin/nnmuxd --socket %s &\n' "$NNMUX_ADDRESS"
build/bin/nnmuxd --socket "$NNMUX_ADDRESS" &
daemon=$!
until [[ -S $NNMUX_ADDRESS ]]; do
  kill -0 "$daemon"
  sleep 0.05
done

show build/bin/nnmux run $model --input examples/shapes/triangle.png --labels examples/shapes/labels.txt

printf '\nTwo processes now call the model 500 times a second each. The daemon holds it once:\n'
clients=()
for shape in circle cross; do
  build/bin/nnmux bench $model --input examples/shapes/$shape.png --rate 500 --seconds 2 \
    >"$folder/$shape.txt" &
  clients+=($!)
done
sleep 1
show build/bin/nnmux status

printf '\nWhat each saw, timed around whole calls:\n'
for client in "${clients[@]}"; do wait "$client"; done
tail -q -n 2 "$folder"/*.txt
