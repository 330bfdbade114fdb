#!/usr/bin/env bash
# Waits for the volume that the replacer attaches, and mounts it. The settings are variables:
#   MOUNT_POINT  where to mount it
#   DEVICE       the device name in drainer.yaml, such as /dev/sdf
#   VOLUME_ID    its id; if empty, EC2 is asked which volume this instance has at DEVICE
#   AWS_REGION   where to ask that; if empty, AWS_DEFAULT_REGION, or else the Region that the metadata service gives
#   ADDRESS      the IPv4 address of a stable interface, to wait for as well, and to bring up if the image does not
#   FORMAT       no (the default), or blank: format a disk that has no signature and starts with zeros
#   FILESYSTEM   what to format with; ext4 by default
set -euo pipefail
: "${MOUNT_POINT:?}" "${DEVICE:?}" "${VOLUME_ID:=}" "${ADDRESS:=}" "${FORMAT:=no}" "${FILESYSTEM:=ext4}" "${DEV:=/dev}"
: "${AWS_EC2_METADATA_SERVICE_ENDPOINT:=http://169.254.169.254}" "${IMAGE_SECONDS:=5}"
region=${AWS_REGION:-${AWS_DEFAULT_REGION:-}}

fail() {
  echo "mount-volume: $*" >&2
  exit 1
}

metadata() {
  local base=${AWS_EC2_METADATA_SERVICE_ENDPOINT%/}/latest token
  token=$(curl -fsm 2 --noproxy '*' -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$base/api/token") &&
    curl -fsm 2 --noproxy '*' -H "X-aws-ec2-metadata-token: $token" "$base/meta-data/$1"
}

# Version 1 of the AWS CLI neither asks the metadata service for its Region nor reads AWS_REGION, so it must be told.
find_region() {
  [[ -n $region ]] || region=$(metadata placement/region) || {
    echo "The metadata service did not give the Region; trying again. If this goes on, set AWS_REGION" >&2
    return 1
  }
}

look_up_id() {
  aws ec2 describe-volumes --region "$region" --output text --query 'Volumes[0].VolumeId' --filters \
    "Name=attachment.instance-id,Values=${INSTANCE_ID:-$(cat /var/lib/cloud/data/instance-id)}" \
    "Name=attachment.device,Values=$DEVICE" | grep '^vol-'
}

# On Nitro the NVMe numbers change between boots, and only the id is stable. On Xen the id is not
# visible, and the name that was asked for is.
find_disk() {
  local candidate
  if [[ -z $VOLUME_ID ]]; then
    find_region && VOLUME_ID=$(look_up_id) || return 1
  fi
  for candidate in "$DEV/disk/by-id/nvme-Amazon_Elastic_Block_Store_${VOLUME_ID/-/}" "$DEV/xvd${DEVICE: -1}"; do
    [[ -b $candidate ]] || continue
    disk=$(readlink -f "$candidate")
    # On Nitro, xvdf may be a link to whichever volume has that name.
    [[ $candidate == */by-id/* || $disk != */nvme* ]] && return
  done
  return 1
}

has_address() {
  ip -o address show | grep -F " $ADDRESS/" >/dev/null
}

# Sets link and subnet to those of the interface that EC2 says has the address.
find_link() {
  local mac
  while read -r link _ mac _; do
    if metadata "network/interfaces/macs/$mac/local-ipv4s" | grep -Fx "$ADDRESS" >/dev/null; then
      link=${link%@*}
      subnet=$(metadata "network/interfaces/macs/$mac/subnet-ipv4-cidr-block")
      return
    fi
  done < <(ip -brief link show)
  return 1
}

# The address gets a route table of its own: EC2 drops a packet that leaves by another interface. A subnet's router has its
# first address.
bring_up() {
  local network=${subnet%/*} table
  table=$((20000 + $(ip -o link show dev "$link" | cut -d: -f1)))
  ip link set dev "$link" up
  ip route replace "$subnet" dev "$link" table "$table"
  ip route replace default via "${network%.*}.$((${network##*.} + 1))" dev "$link" onlink table "$table"
  ip rule show from "$ADDRESS" | grep . >/dev/null || ip rule add from "$ADDRESS" table "$table" priority 500
  ip address replace "$ADDRESS/${subnet#*/}" dev "$link" noprefixroute
  echo "Brought $ADDRESS up on $link, because the image did not configure it"
}

await_address() {
  echo "Waiting for the interface that has $ADDRESS to be attached"
  until has_address || find_link; do sleep 1; done
  for ((second = 0; second < IMAGE_SECONDS; second++)); do has_address || sleep 1; done
  has_address || bring_up
}

[[ $FORMAT =~ ^(no|blank)$ ]] || fail "FORMAT is \"$FORMAT\"; write no or blank"
[[ -n $VOLUME_ID ]] || command -v aws >/dev/null || fail "give VOLUME_ID, or install the AWS CLI"
[[ -n $VOLUME_ID || -n $region ]] || command -v curl >/dev/null || fail "give AWS_REGION, or install curl"
echo "Waiting for ${VOLUME_ID:-the volume at $DEVICE} to be attached. On a spare, that lasts until a member moves here"
until find_disk; do sleep 1; done
[[ -z $ADDRESS ]] || await_address

if mountpoint -q "$MOUNT_POINT"; then
  [[ $(findmnt -no SOURCE "$MOUNT_POINT") == "$disk" ]] || fail "another disk is mounted at $MOUNT_POINT"
  exit 0
fi

# blkid exits with 2 if it finds no filesystem, partition table or other signature.
status=0
blkid -p "$disk" >/dev/null || status=$?
if ((status == 2)); then
  [[ $FORMAT != no ]] || fail "$VOLUME_ID has no filesystem; if it is new, set FORMAT=blank"
  cmp -s -n 1048576 "$disk" /dev/zero ||
    fail "$VOLUME_ID has no filesystem but is not blank; repair it, or if it is new and encrypted, format it once by hand"
  mkfs -t "$FILESYSTEM" "$disk"
fi

mkdir -p "$MOUNT_POINT"
mount "$disk" "$MOUNT_POINT"
echo "Mounted $VOLUME_ID at $MOUNT_POINT"
