"""What the two studies set, and what they published."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    models: list[str]
    settings: list[str]  # as `dvc exp run -S` takes them
    metrics: list[str]  # the test figures that are shown
    published: dict[tuple[str, str], dict[str, float]]  # by dataset and model
    caveat: str = ""


# params.yaml has most of these values too, but keeps whatever an earlier `-S` left there.
_BOTH = [
    "profile=paper",
    "decode.size_px=256",
    "split={folds:1,seed:2026}",
    "predict={dark:0.55,bright:1.35,noise_sd:0.04,blur_kernel_px:7,blur_sigma_px:1.5}",
    "predict={jpeg_quality:35,drop_every:3,early:0.25,late:0.75}",
    "bootstrap={resamples:2000,seed:2026,confidence:0.95,min_groups:20}",
    "anova={metrics:[accuracy,f1,mcc],alpha:0.05}",
]

SAMPLING = Protocol(
    models=[
        "transformer", "mean", "gru", "transformer_4", "transformer_8", "transformer_16",
        "no_transformer", "no_position", "mean_pooling", "frozen",
    ],
    settings=[
        *_BOTH,
        "seeds=[42,123,2026]",
        "split={val:0.2,test:0.2}",
        "frames=4",
        "backbone={name:efficientnet_b0.ra_in1k,size_px:224}",
        "head={width:256,layers:2,attention_heads:4,feedforward:512,dropout:0.2}",
        "training={batch_size:8,weight_decay:1e-4,label_smoothing:0.02,max_grad_norm:0.5}",
        "augment={flip:0.5,rotation_deg:0,brightness:0.2,contrast:0.2,blur:0.1,blur_sigma_px:1.5}",
        "probe={budgets:[4,8,16],heads:[transformer,mean,gru]}",
        "probe.ablations=[no_transformer,no_position,mean_pooling]",
        "profiles.paper.probe={epochs:40,patience:5,head_lr:1e-4}",
        "profiles.paper.finetune={epochs:40,patience:5,head_lr:1e-4,backbone_lr:1e-5}",
        "profiles.paper.finetune={warmup_epochs:2,stages:all,epochs_per_stage:1,views:fresh}",
    ],
    metrics=["accuracy", "mcc", "pr_auc"],
    published={
        ("rlvs", "transformer"): {"mcc": 0.902, "pr_auc": 0.9915},
        ("hockey", "transformer"): {"accuracy": 0.952, "mcc": 0.904},
        ("hockey", "mean"): {"accuracy": 0.957, "mcc": 0.914},
        ("airtlab", "transformer"): {"accuracy": 0.886, "mcc": 0.749},
    },
)  # fmt: skip

KEYFRAME = Protocol(
    models=[
        "keyframe_cbam", "all_frames_cbam", "keyframe_plain", "c3d", "i3d", "resnet_lstm", "vivit",
        "st_vit", "gated_cnn", "mil_transformer",
    ],
    settings=[
        *_BOTH,
        "seeds=[42,123,2026,7,99]",
        "split={val:0.15,test:0.15}",
        "keyframes={fps:25,size_px:256,backbone:{name:resnet18.tv_in1k,size_px:256}}",
        "keyframe_study.training={batch_size:16,weight_decay:5e-4,label_smoothing:0}",
        "keyframe_study.training.max_grad_norm=5",
        # `++` adds the key if params.yaml lacks it.
        "++keyframe_study.weighted_loss=true",
        "keyframe_study.augment={flip:0.5,rotation_deg:15,brightness:0.2,contrast:0.2,blur:0.1}",
        "networks.keyframe_cbam={backbone:resnet18.tv_in1k,init:imagenet,reduction:16,kernel_px:7}",
        "networks.c3d={frames:16,size_px:112}",
        "networks.mil_transformer={frames:32,smoothness:8e-5,sparsity:8e-5}",
        "profiles.paper.keyframe_study={epochs:100,patience:10,head_lr:1e-4,backbone_lr:1e-4}",
        "profiles.paper.keyframe_study={warmup_epochs:0,stages:all,epochs_per_stage:0,views:fresh}",
        "profiles.paper.untrimmed={epochs:100,patience:10,head_lr:1e-4}",
        # The probe is the other study's, so it gets as little work as it allows.
        "probe={budgets:[4],heads:[mean],ablations:[]}",
    ],
    metrics=["accuracy", "f1", "roc_auc"],
    published={
        ("rlvs", "keyframe_cbam"): {"accuracy": 0.973},
        ("hockey", "keyframe_cbam"): {"accuracy": 0.965},
        ("violent_flows", "keyframe_cbam"): {"accuracy": 0.951},
        ("shanghaitech", "keyframe_cbam"): {"accuracy": 0.928},
        ("ucf_crime", "keyframe_cbam"): {"accuracy": 0.915},
    },
    caveat="The study's confusion counts exceed its datasets' sizes, so take its figures as loose.",
)  # fmt: skip

PROTOCOLS = {"sampling": SAMPLING, "keyframe": KEYFRAME}
