# Every setting of the pipeline. docs/parameters.md gives the allowed values.
dataset: demo  # a name under `datasets`
profile: quick  # quick or paper; see `profiles`
frames: 4  # sampled from each clip
# Always a list, as in -S 'models=[gru]'. docs/models.md has the names.
models: [transformer, motion]
seeds: [42, 123, 2026]
# Datasets that the trained models are only tested on.
transfer: []

datasets:
  demo:
    path: data/raw/demo  # generated when it is missing
  custom:
    path: data/raw/custom  # a folder of class folders, or a CSV; see docs/custom.md
    # Class names to add to the known ones, and classes to leave out.
    violent: []
    non_violent: []
    ignore: []
    group: null  # a regular expression that finds the group in a path, such as cam[0-9]+
    untrimmed: false  # true for long videos, whose label says that violence occurs somewhere
  scfd:
    path: data/raw/scfd  # fetched when it is missing
    url: https://github.com/seymanurakti/fight-detection-surv-dataset
    commit: ff83b7c521e5ca4eb67a212cc42dbc54f39d6290
  hockey:
    path: data/raw/hockey
  rlvs:
    path: data/raw/rlvs
  airtlab:
    path: data/raw/airtlab
  violent_flows:
    path: data/raw/violent_flows
  movies_fight:
    path: data/raw/movies_fight
  rwf2000:
    path: data/raw/rwf2000
  ucf_crime:
    path: data/raw/ucf_crime
    # The anomalies that count as violent, or all. The others are left out.
    classes: [Abuse, Assault, Fighting]
  shanghaitech:
    path: data/raw/shanghaitech
    group: video  # video, or scene for a test on unseen cameras

untrimmed:
  window_s: 1  # a long video is embedded and scored one window at a time

decode:
  size_px: 256  # the side at which frames are stored
  max_bad_share: 0.1  # a run stops if more of a dataset's videos than this cannot be read

audit:
  guess_cameras: true  # where a dataset names no sources, clips of one fixed camera are a group

backbone:
  name: efficientnet_b0.ra_in1k  # any pretrained timm model
  size_px: 224  # the side of its input

split:
  by: group  # group keeps a source on one side; clip is how the studies split; or official
  folds: 1  # 1 is one hold-out; 5 tests every clip once
  val: 0.2
  test: 0.2  # with 5 folds it is a fifth, whatever stands here
  seed: 2026

head:
  width: 256
  layers: 2
  attention_heads: 4
  feedforward: 512
  dropout: 0.2

training:
  batch_size: 8
  weight_decay: 0.0001
  label_smoothing: 0.02
  max_grad_norm: 0.5

augment:
  flip: 0.5  # probability
  rotation_deg: 0  # the largest, either way
  brightness: 0.2  # a factor within 1 +- this
  contrast: 0.2  # a factor within 1 +- this
  blur: 0.1  # probability
  blur_sigma_px: 1.5  # the largest

keyframes:
  fps: 25  # faster clips are thinned to this
  size_px: 256  # the side of the frames that are chosen from, and that keyframe_cbam sees
  backbone:
    name: resnet18.tv_in1k  # embeds the frames for clustering
    size_px: 128
  grid_ratio: 1.25  # between one K that is tried and the next
  max_keyframes: 64
  still: 0.0005  # with a lower mean cosine distance from its centre, a clip keeps one frame

# What `training` and `augment` are for the keyframe study's models and its baselines.
keyframe_study:
  # Each epoch is resampled to equal classes. true also weights the loss by inverse class frequency,
  # as the study published it, which overweights the minority class.
  weighted_loss: false
  training:
    batch_size: 16
    weight_decay: 0.0005
    label_smoothing: 0
    max_grad_norm: 5
  augment:
    flip: 0.5
    rotation_deg: 15
    brightness: 0.2
    contrast: 0.2
    blur: 0.1
    blur_sigma_px: 1.5

networks:
  keyframe_cbam:
    backbone: resnet18.tv_in1k
    init: imagenet  # imagenet or he
    reduction: 16
    kernel_px: 7
    max_frames: 512  # all_frames_cbam thins a longer clip evenly
  c3d:
    frames: 16
    size_px: 112
  i3d:
    backbone: resnet18.tv_in1k
    frames: 16
    size_px: 224
  resnet_lstm:
    backbone: resnet18.tv_in1k
    frames: 16
    size_px: 224
  vivit:
    backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    frames: 16
    size_px: 224
    tubelet_frames: 2
  st_vit:
    backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    frames: 8
    size_px: 224
  gated_cnn:
    backbone: mobilenetv3_small_100.lamb_in1k
    frames: 16
    size_px: 224
  mil_transformer:
    backbone: resnet18.tv_in1k
    frames: 32  # one for each segment
    size_px: 224
    smoothness: 0.00008
    sparsity: 0.00008
  motion:
    backbone: efficientnet_b0.ra_in1k
    pairs: 8  # of frames, spread over a clip
    gap_s: 0.1667  # between the two frames of a pair
    size_px: 256  # the side at which movement is found
    whole_px: 288  # the side at which the backbone sees all of it
    close_px: 128  # the side of the close-up of the place that moves most
    penalty: 0.1  # times the sum of the head's squared weights
    training:
      batch_size: 64
      weight_decay: 0
      label_smoothing: 0
      max_grad_norm: 5
    augment:
      degrade: 0.8  # probability of noise, blur or compression
      camera: 0.5  # probability of shaking or panning
      decoys: 0.25  # the share of clips that also give a still picture, as a non-violent example

probe:
  budgets: [4, 8, 16]
  heads: [transformer, mean, gru]
  ablations: [no_transformer, no_position, mean_pooling]

profiles:
  quick:
    probe:
      epochs: 15
      patience: 4
      head_lr: 0.0003
    finetune:
      epochs: 10
      patience: 3
      head_lr: 0.0003
      backbone_lr: 0.0003
      warmup_epochs: 4  # the head trains alone
      stages: 1  # backbone stages that train, from the top, or all
      epochs_per_stage: 1  # between one stage thawing and the next
      views: 4  # augmented samples kept for each clip, or fresh for a new one every epoch
    keyframe_study:
      epochs: 6
      patience: 2
      head_lr: 0.001
      backbone_lr: 0.0001
      warmup_epochs: 2
      stages: 1
      epochs_per_stage: 0  # 0 thaws them all at once
      views: 2
    untrimmed:  # for mil_transformer on cached window features, where an epoch costs little
      epochs: 40
      patience: 10
      head_lr: 0.0001
    motion:
      epochs: 30
      patience: 30
      head_lr: 0.005
      views: 2  # besides the clip as it is
  paper:
    probe:
      epochs: 40
      patience: 5
      head_lr: 0.0001
    finetune:
      epochs: 40
      patience: 5
      head_lr: 0.0001
      backbone_lr: 0.00001
      warmup_epochs: 2
      stages: all
      epochs_per_stage: 1
      views: fresh
    keyframe_study:
      epochs: 100
      patience: 10
      head_lr: 0.0001
      backbone_lr: 0.0001
      warmup_epochs: 0
      stages: all
      epochs_per_stage: 0
      views: fresh
    untrimmed:
      epochs: 100
      patience: 10
      head_lr: 0.0001
    motion:
      epochs: 60
      patience: 60
      head_lr: 0.005
      views: 8

predict:
  dark: 0.55
  bright: 1.35
  noise_sd: 0.04
  blur_kernel_px: 7
  blur_sigma_px: 1.5
  jpeg_quality: 35
  drop_every: 3
  early: 0.25
  late: 0.75
  flicker: 0.25  # each frame is multiplied by a factor within 1 +- this
  shake: 0.02  # the largest jump, in widths of the picture; it also rolls
  pan_per_s: 0.15  # widths of the picture
  further: true  # false keeps to the sampling study's nine conditions

bootstrap:
  resamples: 2000
  seed: 2026
  confidence: 0.95
  min_groups: 20  # with fewer test groups an interval is flagged as unreliable

anova:
  metrics: [accuracy, f1, mcc]
  alpha: 0.05

explain:
  max_frames: 8  # shown for each clip; of more, the ones that weigh most

efficiency:
  clips: 4  # timed from file to score
  repeats: 5  # of each forward pass, after warming up

report:
  mistakes: 8  # the most confident ones that are shown

store:
  path: .store
  frames_gb: 50  # frames past this budget are decoded on demand

runtime:
  device: auto  # auto, cpu or cuda
  precision: auto  # auto, fp32, bf16 or fp16
  workers: auto  # auto uses every core
  cluster: null  # a Ray cluster's HOST:PORT, or local for all of this machine's GPUs
