# The bundled example's settings. They apply only when the config names no input.
# The weights are untrained, so the structures show that the installation works and nothing more.
weights: synthetic
model_names: [model_1_ptm, model_2_ptm, model_1_multimer_v3, model_2_multimer_v3]
num_recycles: 0
max_msa: "32:64"
