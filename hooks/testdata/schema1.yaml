schema: 1
version: "1.30"
hooks:
  reconcile.d/10-new:
    sha256: fb04dcb6970e4c3d1873de51fd5a50d7bb46b3383113602665c350ec40b5f990
    executable: true
    previous:
      - 3bfc269594ef649228e9a74bab00f042efc91d5acc6fbee31a382e80d42388fe
    renamedFrom:
      - reconcile.d/10-old
retired:
  reconcile.d/20-gone:
    - 283bb9deef02e6843abfb538efa1eca70801bd8a701c3f98191e123496339247
