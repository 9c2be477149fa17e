#!/bin/sh
# Runs in the guest. For each line "SECONDS SCRIPT" from the host it runs the script and answers
# "STATUS OUTPUT". Scripts and output are in base64.
exec <>"$(echo /dev/vport*p1)" >&0
echo ready
while read -r seconds script; do
  output=$(mktemp /run/agent.XXXXXX)
  timeout -s KILL "$seconds" sh -ec "$(echo "$script" | base64 -d)" </dev/null >"$output" 2>&1
  echo "$? $(base64 -w0 "$output")"
  rm "$output"
done
