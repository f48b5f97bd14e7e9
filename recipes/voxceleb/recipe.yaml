defaults:
  - /tuned@_global_
  - _self_
prepare:
  name: voxceleb
