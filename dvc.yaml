# A stage lists the data, settings and modules that can change its result, and nothing else.
# tests/test_graph.py holds the lists to what each script imports. A folder stands for all its
# modules, since every line here costs DVC time in each run.
stages:
  index:
    cmd: python -m stages.index
    # Raw data is neither an output, which DVC would empty, nor in a queued run's copy.
    always_changed: true
    params:
      - dataset
      - transfer
      # The rest go into the plans. A model depends on its plan, so on no setting that it ignores.
      - models
      - frames
      - backbone
      - head
      - training
      - augment
      - keyframes
      - keyframe_study
      - networks
      - untrimmed
      - profile
      - profiles
    outs:
      - data/manifest.csv
      - data/transfer_manifest.csv
      - data/notes.json
      - data/plans

  decode:
    cmd: python -m stages.decode
    deps:
      - data/manifest.csv
      - data/transfer_manifest.csv
      - stages/decode.py
      - vdlib/addresses.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/opaque.py
      - vdlib/store/decode.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - decode
    outs:
      - data/frames.csv
      - data/transfer_frames.csv
      - data/problems.csv

  audit:
    cmd: python -m stages.audit
    deps:
      - data/frames.csv
      - data/manifest.csv
      - data/transfer_frames.csv
      - data/transfer_manifest.csv
      - stages/audit.py
      - vdlib/addresses.py
      - vdlib/datasets/audit.py
      - vdlib/datasets/custom/labels.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/findings.py
      - vdlib/datasets/groups.py
      - vdlib/datasets/likeness
      - vdlib/datasets/name_patterns.py
      - vdlib/datasets/names.py
      - vdlib/datasets/shortcuts.py
      - vdlib/datasets/source_guess.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/opaque.py
      - vdlib/stats/results.py
      - vdlib/store/audit.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - audit
    outs:
      - data/groups.csv
      - data/transfer_groups.csv
      - data/audit.json

  split:
    cmd: python -m stages.split
    deps:
      - data/groups.csv
      - stages/split.py
      - vdlib/datasets/split.py
      - vdlib/tables.py
    params:
      - split
    outs:
      - data/splits.csv

  features:
    cmd: python -m stages.features
    deps:
      - data/frames.csv
      - stages/features.py
      - vdlib/addresses.py
      - vdlib/clips/sampling.py
      - vdlib/clips/views.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/compiled.py
      - vdlib/models/motion.py
      - vdlib/models/movement.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/features.py
      - vdlib/training/nodes.py
      - vdlib/training/parts.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - backbone
      - runtime.device
      - runtime.precision
    outs:
      - data/features.csv

  keyframes:
    cmd: python -m stages.keyframes
    deps:
      - data/frames.csv
      - data/manifest.csv
      - stages/keyframes.py
      - vdlib/addresses.py
      - vdlib/clips/keyframes.py
      - vdlib/clips/sampling.py
      - vdlib/clips/views.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/compiled.py
      - vdlib/models/motion.py
      - vdlib/models/movement.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/stats/keyframes.py
      - vdlib/stats/results.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/keyframes.py
      - vdlib/training/parts.py
      - vdlib/training/sources.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - keyframes
      - runtime.device
      - runtime.precision
    outs:
      - data/keyframes.csv
      - metrics/keyframes.json:
          cache: false

  probe:
    cmd: python -m stages.probe
    deps:
      - data/features.csv
      - data/frames.csv
      - data/splits.csv
      - stages/probe.py
      - vdlib/addresses.py
      - vdlib/clips/sampling.py
      - vdlib/clips/views.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/compiled.py
      - vdlib/models/head.py
      - vdlib/models/mil.py
      - vdlib/models/motion.py
      - vdlib/models/motion_head.py
      - vdlib/models/movement.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/stats/metrics.py
      - vdlib/stats/probe.py
      - vdlib/stats/results.py
      - vdlib/stats/seeds.py
      - vdlib/stats/threshold.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/features.py
      - vdlib/training/folds.py
      - vdlib/training/journal.py
      - vdlib/training/nodes.py
      - vdlib/training/parts.py
      - vdlib/training/probe.py
      - vdlib/training/trainer.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - frames
      - seeds
      - probe
      - head
      - training
      - profiles.${profile}.probe
    outs:
      - data/probe.csv
      - metrics/probe.json:
          cache: false

  finetune:
    foreach: ${models}
    do:
      cmd: python -m stages.finetune ${item}
      deps:
        - data/frames.csv
        - data/splits.csv
        - data/plans/${item}.json
        - stages/finetune.py
        - vdlib/addresses.py
        - vdlib/clips/augment.py
        - vdlib/clips/disturb.py
        - vdlib/clips/keyframes.py
        - vdlib/clips/sampling.py
        - vdlib/clips/treatments.py
        - vdlib/clips/views.py
        - vdlib/datasets/faults.py
        - vdlib/datasets/names.py
        - vdlib/datasets/thumbnail.py
        - vdlib/digest.py
        - vdlib/models
        - vdlib/opaque.py
        - vdlib/runtime.py
        - vdlib/stats/calibration.py
        - vdlib/stats/metrics.py
        - vdlib/stats/threshold.py
        - vdlib/store/frames.py
        - vdlib/store/shards.py
        - vdlib/tables.py
        - vdlib/training/draws.py
        - vdlib/training/embedder.py
        - vdlib/training/finetune.py
        - vdlib/training/folds.py
        - vdlib/training/journal.py
        - vdlib/training/keyframes.py
        - vdlib/training/looks.py
        - vdlib/training/motion.py
        - vdlib/training/nodes.py
        - vdlib/training/parts.py
        - vdlib/training/runs.py
        - vdlib/training/scoring.py
        - vdlib/training/sources.py
        - vdlib/training/spread.py
        - vdlib/training/trainer.py
        - vdlib/video/__init__.py
        - vdlib/video/convert.py
        - vdlib/video/decode.py
        - vdlib/video/folder.py
        - vdlib/video/limits.py
        - vdlib/video/open.py
        - vdlib/video/structure.py
        - vdlib/video/versions.py
        - vdlib/video/write.py
        - vdlib/video_files.py
      params:
        - seeds
        - runtime.device
        - runtime.precision
      outs:
        - data/models/${item}

  predict:
    foreach: ${models}
    do:
      cmd: python -m stages.predict ${item}
      deps:
        - data/frames.csv
        - data/splits.csv
        - data/models/${item}
        - stages/predict.py
        - vdlib/addresses.py
        - vdlib/clips/conditions.py
        - vdlib/clips/keyframes.py
        - vdlib/clips/sampling.py
        - vdlib/clips/treatments.py
        - vdlib/clips/views.py
        - vdlib/datasets/faults.py
        - vdlib/datasets/names.py
        - vdlib/datasets/thumbnail.py
        - vdlib/digest.py
        - vdlib/models/backbone.py
        - vdlib/models/cbam.py
        - vdlib/models/checkpoint.py
        - vdlib/models/choice.py
        - vdlib/models/compiled.py
        - vdlib/models/conv3d.py
        - vdlib/models/head.py
        - vdlib/models/migration.py
        - vdlib/models/mil.py
        - vdlib/models/motion.py
        - vdlib/models/motion_head.py
        - vdlib/models/movement.py
        - vdlib/models/network.py
        - vdlib/models/onnx_graph.py
        - vdlib/models/onnx_runtime.py
        - vdlib/models/own.py
        - vdlib/models/plan.py
        - vdlib/models/registry.py
        - vdlib/models/stack.py
        - vdlib/models/trunk.py
        - vdlib/models/video_vit.py
        - vdlib/opaque.py
        - vdlib/runtime.py
        - vdlib/stats/metrics.py
        - vdlib/stats/threshold.py
        - vdlib/store/frames.py
        - vdlib/store/shards.py
        - vdlib/tables.py
        - vdlib/training/embedder.py
        - vdlib/training/folds.py
        - vdlib/training/journal.py
        - vdlib/training/keyframes.py
        - vdlib/training/looks.py
        - vdlib/training/parts.py
        - vdlib/training/predict.py
        - vdlib/training/scoring.py
        - vdlib/training/sources.py
        - vdlib/training/trainer.py
        - vdlib/video/__init__.py
        - vdlib/video/convert.py
        - vdlib/video/decode.py
        - vdlib/video/folder.py
        - vdlib/video/limits.py
        - vdlib/video/open.py
        - vdlib/video/structure.py
        - vdlib/video/versions.py
        - vdlib/video/write.py
        - vdlib/video_files.py
      params:
        - seeds
        - predict
        - runtime.device
        - runtime.precision
      outs:
        - data/scores/${item}.csv

  transfer:
    cmd: python -m stages.transfer
    deps:
      - data/models
      - data/splits.csv
      - data/transfer_frames.csv
      - data/transfer_groups.csv
      - stages/transfer.py
      - vdlib/addresses.py
      - vdlib/clips/conditions.py
      - vdlib/clips/keyframes.py
      - vdlib/clips/sampling.py
      - vdlib/clips/treatments.py
      - vdlib/clips/views.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/checkpoint.py
      - vdlib/models/choice.py
      - vdlib/models/compiled.py
      - vdlib/models/conv3d.py
      - vdlib/models/head.py
      - vdlib/models/migration.py
      - vdlib/models/mil.py
      - vdlib/models/motion.py
      - vdlib/models/motion_head.py
      - vdlib/models/movement.py
      - vdlib/models/network.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/models/video_vit.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/stats/metrics.py
      - vdlib/stats/threshold.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/folds.py
      - vdlib/training/journal.py
      - vdlib/training/keyframes.py
      - vdlib/training/looks.py
      - vdlib/training/parts.py
      - vdlib/training/predict.py
      - vdlib/training/scoring.py
      - vdlib/training/sources.py
      - vdlib/training/trainer.py
      - vdlib/training/transfer.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - transfer
      - models
      - seeds
      - runtime.device
      - runtime.precision
    outs:
      - data/transfer.csv

  locate:
    cmd: python -m stages.locate
    deps:
      - data/frames.csv
      - data/manifest.csv
      - data/models
      - data/splits.csv
      - stages/locate.py
      - vdlib/addresses.py
      - vdlib/clips/keyframes.py
      - vdlib/clips/sampling.py
      - vdlib/clips/views.py
      - vdlib/datasets/events.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/checkpoint.py
      - vdlib/models/choice.py
      - vdlib/models/compiled.py
      - vdlib/models/conv3d.py
      - vdlib/models/head.py
      - vdlib/models/migration.py
      - vdlib/models/mil.py
      - vdlib/models/motion.py
      - vdlib/models/motion_head.py
      - vdlib/models/movement.py
      - vdlib/models/network.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/models/video_vit.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/stats/frames.py
      - vdlib/stats/metrics.py
      - vdlib/stats/resampling.py
      - vdlib/stats/results.py
      - vdlib/stats/threshold.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/keyframes.py
      - vdlib/training/looks.py
      - vdlib/training/parts.py
      - vdlib/training/sources.py
      - vdlib/training/windows.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - models
      - seeds
      - bootstrap
      - runtime.device
      - runtime.precision
    outs:
      - data/windows.csv
    # Empty unless the dataset is untrimmed.
    metrics:
      - metrics/frames.json:
          cache: false

  evaluate:
    cmd: python -m stages.evaluate
    deps:
      - data/audit.json
      - data/models
      - data/scores
      - data/transfer.csv
      - stages/evaluate.py
      - vdlib/datasets/findings.py
      - vdlib/stats/evaluate.py
      - vdlib/stats/metrics.py
      - vdlib/stats/results.py
      - vdlib/stats/seeds.py
      - vdlib/tables.py
    params:
      - models
    outs:
      - data/predictions.csv
      - metrics/models.json:
          cache: false
      - metrics/robustness.json:
          cache: false
    # `dvc metrics diff` reads the others only when asked, which keeps its table short.
    metrics:
      - metrics/summary.json:
          cache: false

  deploy:
    cmd: python -m stages.deploy
    deps:
      - data/models
      - data/predictions.csv
      - stages/deploy.py
      - vdlib/digest.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/stats/deploy.py
      - vdlib/stats/metrics.py
      - vdlib/stats/results.py
      - vdlib/stats/seeds.py
      - vdlib/tables.py
    outs:
      - data/deploy

  bootstrap:
    cmd: python -m stages.bootstrap
    deps:
      - data/audit.json
      - data/predictions.csv
      - stages/bootstrap.py
      - vdlib/datasets/findings.py
      - vdlib/stats/bootstrap.py
      - vdlib/stats/jackknife.py
      - vdlib/stats/metrics.py
      - vdlib/stats/resampling.py
      - vdlib/stats/results.py
      - vdlib/stats/seeds.py
      - vdlib/tables.py
    params:
      - bootstrap
    outs:
      - metrics/bootstrap.json:
          cache: false
      - metrics/transfer.json:
          cache: false

  anova:
    cmd: python -m stages.anova
    deps:
      - data/predictions.csv
      - data/probe.csv
      - stages/anova.py
      - vdlib/stats/anova.py
      - vdlib/stats/metrics.py
      - vdlib/stats/results.py
      - vdlib/stats/seeds.py
      - vdlib/tables.py
    params:
      - anova
    outs:
      - metrics/anova.json:
          cache: false

  explain:
    cmd: python -m stages.explain
    deps:
      - data/frames.csv
      - data/models
      - data/predictions.csv
      - stages/explain.py
      - vdlib/addresses.py
      - vdlib/clips/keyframes.py
      - vdlib/clips/sampling.py
      - vdlib/clips/views.py
      - vdlib/datasets/demo.py
      - vdlib/datasets/events.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/figures.py
      - vdlib/datasets/layouts/demo.py
      - vdlib/datasets/listing.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/explain
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/checkpoint.py
      - vdlib/models/choice.py
      - vdlib/models/compiled.py
      - vdlib/models/conv3d.py
      - vdlib/models/head.py
      - vdlib/models/migration.py
      - vdlib/models/mil.py
      - vdlib/models/motion.py
      - vdlib/models/motion_head.py
      - vdlib/models/movement.py
      - vdlib/models/network.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/models/video_vit.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/stats/metrics.py
      - vdlib/stats/results.py
      - vdlib/stats/threshold.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/keyframes.py
      - vdlib/training/looks.py
      - vdlib/training/parts.py
      - vdlib/training/sources.py
      - vdlib/training/windows.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - dataset
      - models
      - seeds
      - explain
      - runtime.device
      - runtime.precision
    outs:
      - data/explain
      - metrics/explain.json:
          cache: false

  efficiency:
    cmd: python -m stages.efficiency
    deps:
      - data/manifest.csv
      - data/models
      - data/splits.csv
      - stages/efficiency.py
      - vdlib/addresses.py
      - vdlib/clips/keyframes.py
      - vdlib/clips/sampling.py
      - vdlib/clips/views.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/names.py
      - vdlib/datasets/thumbnail.py
      - vdlib/detector/decoded.py
      - vdlib/detector/efficiency.py
      - vdlib/detector/meters.py
      - vdlib/detector/scorer.py
      - vdlib/digest.py
      - vdlib/explain/cam.py
      - vdlib/explain/feed.py
      - vdlib/explain/layer.py
      - vdlib/models/backbone.py
      - vdlib/models/cbam.py
      - vdlib/models/checkpoint.py
      - vdlib/models/choice.py
      - vdlib/models/compiled.py
      - vdlib/models/conv3d.py
      - vdlib/models/head.py
      - vdlib/models/migration.py
      - vdlib/models/mil.py
      - vdlib/models/motion.py
      - vdlib/models/motion_head.py
      - vdlib/models/movement.py
      - vdlib/models/network.py
      - vdlib/models/onnx_graph.py
      - vdlib/models/onnx_runtime.py
      - vdlib/models/own.py
      - vdlib/models/plan.py
      - vdlib/models/registry.py
      - vdlib/models/stack.py
      - vdlib/models/trunk.py
      - vdlib/models/video_vit.py
      - vdlib/opaque.py
      - vdlib/runtime.py
      - vdlib/stats/metrics.py
      - vdlib/stats/results.py
      - vdlib/stats/threshold.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/training/embedder.py
      - vdlib/training/keyframes.py
      - vdlib/training/parts.py
      - vdlib/training/sources.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    params:
      - models
      - seeds
      - efficiency
      - runtime.device
      - runtime.precision
    outs:
      - data/efficiency.json

  report:
    cmd: python -m stages.report
    deps:
      - data/audit.json
      - data/efficiency.json
      - data/explain
      - data/frames.csv
      - data/keyframes.csv
      - data/models
      - data/notes.json
      - data/plans
      - data/predictions.csv
      - data/problems.csv
      - data/splits.csv
      - data/windows.csv
      - metrics/anova.json
      - metrics/bootstrap.json
      - metrics/explain.json
      - metrics/frames.json
      - metrics/keyframes.json
      - metrics/models.json
      - metrics/probe.json
      - metrics/robustness.json
      - metrics/transfer.json
      - stages/report.py
      - vdlib/addresses.py
      - vdlib/clips/sampling.py
      - vdlib/datasets/faults.py
      - vdlib/datasets/findings.py
      - vdlib/datasets/names.py
      - vdlib/datasets/split.py
      - vdlib/datasets/thumbnail.py
      - vdlib/digest.py
      - vdlib/opaque.py
      - vdlib/report/anova.py
      - vdlib/report/answer.py
      - vdlib/report/audit.py
      - vdlib/report/calibration.py
      - vdlib/report/comparison.py
      - vdlib/report/curves.py
      - vdlib/report/dataset.py
      - vdlib/report/export.py
      - vdlib/report/figure.py
      - vdlib/report/groups.py
      - vdlib/report/inputs.py
      - vdlib/report/page.py
      - vdlib/report/pictures.py
      - vdlib/report/provenance.py
      - vdlib/report/robustness.py
      - vdlib/report/section.py
      - vdlib/report/speed.py
      - vdlib/report/table.py
      - vdlib/report/templating.py
      - vdlib/report/untrimmed.py
      - vdlib/report/variants.py
      - vdlib/stats/frames.py
      - vdlib/stats/groups.py
      - vdlib/stats/metrics.py
      - vdlib/stats/resampling.py
      - vdlib/stats/results.py
      - vdlib/stats/seeds.py
      - vdlib/store/frames.py
      - vdlib/store/shards.py
      - vdlib/tables.py
      - vdlib/text.py
      - vdlib/video/__init__.py
      - vdlib/video/convert.py
      - vdlib/video/decode.py
      - vdlib/video/folder.py
      - vdlib/video/limits.py
      - vdlib/video/open.py
      - vdlib/video/structure.py
      - vdlib/video/versions.py
      - vdlib/video/write.py
      - vdlib/video_files.py
    # The page lists every setting.
    params:
      - params.yaml:
    outs:
      - data/report/index.html
      - data/report/tables
    # Pictures, since DVC's plots of data load scripts from the network. Declared in the stage:
    # with top-level plots, `dvc exp run STAGE` fails unless their directory is in DVC's cache.
    plots:
      - data/report/figures

  first_commit:
    cmd: python -m stages.first_commit
    deps:
      - data/deploy
      - data/report/index.html
      - stages/first_commit.py
      - vdlib/repository.py
