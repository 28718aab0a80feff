# bash-completion loads this at the first Tab after `beamlet`.
eval "$("${1:-beamlet}" completion bash)"
