# A cluster on EC2 for Ray's launcher, whose workers scale from zero. Fill in YOUR_BUCKET, YOUR_AMI and the
# images of deploy/Dockerfile, then:
#   ray up deploy/aws.yaml
#   ray dashboard deploy/aws.yaml
cluster_name: evotune
# `ray up` gives every node this machine's Ray token.
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

# The launcher's security group lets in SSH and the cluster's own nodes, and nothing else.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  container_name: evotune
  image: evotune:cpu
  run_options:
    - --init
    - --ulimit=nofile=65536:65536
    # Only drivers touch the store. They run on the head, whose default role can use S3.
    - --env=EVOTUNE_STORAGE=s3://YOUR_BUCKET/runs

head_node_type: head
available_node_types:
  head:
    # Drivers run here, and trials on the workers.
    resources: {CPU: 0}
    node_config: &machine
      InstanceType: m6i.xlarge
      # Ubuntu with Docker, NVIDIA's driver and its container toolkit, such as the Deep Learning Base AMI.
      ImageId: YOUR_AMI
      MetadataOptions:
        HttpTokens: required
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8}
    node_config:
      <<: *machine
      InstanceType: m6i.2xlarge
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    docker:
      worker_image: evotune:gpu
      worker_run_options: [--gpus=all]
    node_config:
      <<: *machine
      InstanceType: g6.xlarge

# The image has everything. Left out, these would take the launcher's defaults, which install packages.
setup_commands: []
head_setup_commands: []

# The dashboard listens on the head's loopback, where `ray dashboard` reaches it through SSH.
head_start_ray_commands:
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
