modules:
  a: &a {type: select, from: Jet, to: A, where: Jet.pt > 30, per: Jet.n_tracks, sort: [Jet.is_b, -Jet.eta], limit: 2}
  b: {<<: *a, to: B, when: event % 2 == 1}
  c: {type: filter, where: "not has(B.pt[0]) or B.pt[0] > 40", when: run}
  d:
    type: define
    columns:
      A.x: fill(B.pt[A.index], 0) + count(Jet, per=Jet.n_tracks)[A.index]
      y: argmax(A.x)
  e: {type: histogram, of: [A.x, "Jet.pt[y]"], bins: [3, [1, 2]], range: [[0, 9], null], weight: MET_pt}
