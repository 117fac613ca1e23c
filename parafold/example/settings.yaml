# The bundled example's settings. They apply only when the config names no input.
# The starter weights are not AlphaFold's: they fold each chain from its template, and do not dock the complex.
weights: starter
model_names: [model_1_ptm, model_2_ptm, model_1_multimer_v3, model_2_multimer_v3]
