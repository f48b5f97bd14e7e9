defaults:
  - /tuned@_global_
  - _self_
prepare:
  name: librispeech
  parts: [dev-clean, dev-other]  # To evaluate. Every train-* part is background.
  # Without corpus=, these are fetched.
  downloads: downloads
  mirror: https://www.openslr.org/resources
  archives:
    dev-clean: {path: 12/dev-clean.tar.gz, md5: 42e2234ba48799c1f50f24a7926300a1}
    dev-other: {path: 12/dev-other.tar.gz, md5: c8d0bcc9cca99d4f8b62fcc847357931}
    train-clean-5: {path: 31/train-clean-5.tar.gz, md5: 5df7d4e78065366204ca6845bb08f490}
