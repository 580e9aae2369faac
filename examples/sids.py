"""Map the risk of sudden infant death in the counties of North Carolina."""

import nestlap as nl

sids = nl.datasets.nc_sids()
fit = nl.fit(
    "deaths ~ nonwhite + offset(log(expected)) + bym2(county, graph=graph)",
    sids.data,
    family="poisson",
    context={"graph": sids.graph},
)
print(fit)

risk = fit.predict(offset=False).set_axis(sids.data.county)
print("\nThe highest relative risks", risk.nlargest(5, "mean").round(2), sep="\n")
