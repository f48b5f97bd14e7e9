#!/usr/bin/env bash
# Runs a recipe, stage by stage.
set -euo pipefail

usage() {
  cat <<'USAGE'
Usage: run.sh [options] [key=value ...]

  --recipe NAME    demo (the default), folder, kaldi, librispeech, voxceleb, or one that speakerlib run --help lists
  --corpus DIR     the recipe's audio
  --exp DIR        where everything is written; exp/NAME by default
  --stage N        start at 0 data, 1 features, 2 UBM, 3 enrolment, 4 conversion, 5 scoring or 6 evaluation
  --stop-stage N   stop after this stage
  --nj N           jobs; every core by default
  --cmd CMD        run each step through Kaldi's run.pl, queue.pl or slurm.pl, with its options
  --force          make again what these stages have made before
  -m               sweep over comma-separated values, as in: -m scorer=gmm,mllr em.num_gauss=16,32

Each key=value goes to every step: scorer=mllr, features=mfcc24_warp, em.num_gauss=512, ...
USAGE
}

fail() {
  echo "run.sh: error: $*" >&2
  exit 1
}

# In a Kaldi egs folder, path.sh puts sph2pipe and the launchers on PATH. It is seldom written for strict bash.
source_kaldi_path() {
  set +euo pipefail
  # shellcheck source=/dev/null
  source ./path.sh
  set -euo pipefail
}

this_script=$(readlink -f "${BASH_SOURCE[0]}")
if [[ -f path.sh ]]; then source_kaldi_path; fi
checkout=$(dirname "$this_script")

recipe=demo exp='' stage=0 stop_stage=6 cmd='' sweep=false settings=()
while (($#)); do
  case $1 in
    -h | --help) usage && exit ;;
    -m | --multirun) sweep=true ;;
    --force) settings+=(--force) ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --recipe | --corpus | --exp | --stage | --stop-stage | --stop_stage | --nj | --cmd | --config-dir)
      (($# > 1)) || fail "$1 needs a value"
      case $1 in
        --recipe) recipe=$2 ;;
        --exp) exp=$2 ;;
        --stage) stage=$2 ;;
        --stop?stage) stop_stage=$2 ;;
        --cmd) cmd=$2 ;;
        --config-dir) settings+=("$1=$2") ;;
        *) settings+=("${1#--}=$2") ;;
      esac
      shift
      ;;
    -*) fail "$1 is not an option; see run.sh --help" ;;
    recipe=*) recipe=${1#*=} ;;
    exp=*) exp=${1#*=} ;;
    *) settings+=("$1") ;;
  esac
  shift
done
[[ $stage =~ ^[0-6]$ && $stop_stage =~ ^[0-9]$|^[1-9][0-9]+$ ]] || fail "--stage and --stop-stage take a number from 0 to 6"
((stage <= stop_stage)) || fail "--stage $stage comes after --stop-stage $stop_stage"
exp=${exp:-exp/$recipe}
settings+=("recipe=$recipe" "exp=$exp")

# shellcheck source=tools/env.sh
source "$checkout/tools/env.sh"
[[ "${settings[*]}" == *engine=dask* ]] && extra=cluster || extra=''
speakerlib=$(environment "$checkout" "$extra")/speakerlib

step() {
  [[ $cmd ]] || { "$speakerlib" "$@" "${settings[@]}" && return; } || exit
  # Kaldi's launchers paste their arguments into a shell line, so a script keeps users' text as text.
  local log=$exp/log/$1.log launcher job status=0
  read -ra launcher <<<"$cmd"
  command -v "${launcher[0]}" >/dev/null || launcher[0]=utils/${launcher[0]}
  [[ -x ${launcher[0]} ]] || command -v "${launcher[0]}" >/dev/null || fail "--cmd: ${cmd%% *} is neither on PATH nor in utils/"
  job=$(job_folder "$exp")
  printf '%q ' exec "$speakerlib" "$@" "${settings[@]}" >"$job/$1.sh"
  "${launcher[@]}" "$job/$1.log" bash "$job/$1.sh" || status=$?
  [[ $job == "$exp/log" ]] || rm "$job"
  if ((status)) || [[ $1 == evaluate || $1 == run ]]; then grep -v '^#' "$log" || true; fi
  ((status == 0)) || fail "$1 failed; see $log"
}

# A name for exp/log that a launcher need not quote.
job_folder() {
  mkdir -p "$1/log"
  [[ $1 =~ ^[A-Za-z0-9_./-]+$ ]] && echo "$1/log" && return
  ln -s "$(cd "$1/log" && pwd)" ".speakerlib-log.$$" && echo ".speakerlib-log.$$"
}

runs() { ((stage <= $1 && $1 <= stop_stage)) && echo "run.sh: stage $1: $2" >&2; }

if $sweep; then
  ((stage == 0 && stop_stage >= 6)) || fail "a sweep runs every stage, and skips what is up to date"
  step run -m
  exit
fi

if runs 0 "data directories and trials"; then
  step prepare
fi

if runs 1 "features"; then
  step features
fi

if runs 2 "universal background model"; then
  step train_ubm
fi

if runs 3 "enrolment"; then
  step enroll
fi

if runs 4 "model conversion"; then
  step convert
fi

if runs 5 "verification and identification"; then
  step score
fi

if runs 6 "evaluation and report"; then
  step evaluate
fi
