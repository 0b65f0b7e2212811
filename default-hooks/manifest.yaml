schema: 1
hooks:
  reconcile.d/10-pods-restart:
    sha256: 94196b23a01eb6f01cb2e9160c84414de27915213a3be838926a2f48f9680f0c
    executable: true
