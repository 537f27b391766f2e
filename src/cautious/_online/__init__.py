"""MaxI and the linear online learners of Slonim, Yom-Tov and Crammer, on word counts."""
